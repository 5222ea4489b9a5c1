"""Every command's settings. Each is declared once, as a field: see `declaring`."""
