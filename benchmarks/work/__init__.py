"""The kinds of work. Each function runs one trial on a stage and gives its figures by name."""
