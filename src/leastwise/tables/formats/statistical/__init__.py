"""The files of Stata, SPSS and SAS."""
