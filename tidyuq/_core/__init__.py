"""What every layer uses: errors, checks, seeds, parallel work and array helpers."""
