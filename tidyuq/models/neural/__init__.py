"""All that imports PyTorch. It is loaded only when a network is fitted or unpickled."""
