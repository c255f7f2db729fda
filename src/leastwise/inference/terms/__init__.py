"""A prediction as a sum of terms: what each is worth, in a table or in a row."""
