"""Workbooks: xlsx, xls and ods. Calamine reads the values, and we read what it leaves out."""
