"""Read .xlsx and .xls workbooks. Each format gives `Sheet`s, whose rows are read as tables."""
