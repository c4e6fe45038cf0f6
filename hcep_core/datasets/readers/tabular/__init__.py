"""Tables that label images, in four steps.

1. ``formats`` reads a file as tables of text.
2. ``roles`` says what each column is for.
3. ``matching`` finds the image that each row names.
4. ``assembling`` joins the tables into a dataset.
"""
