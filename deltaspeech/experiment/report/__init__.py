"""What a comparison shows its reader: the table, the figures and the HTML page."""
