"""One model of tables, text and figures, rendered for the terminal, HTML and files."""
