"""The rules that divide rows, and the functions that make split tables from them."""
