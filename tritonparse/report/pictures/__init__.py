"""Pictures, as inline SVG that needs neither a script nor an inline style."""
