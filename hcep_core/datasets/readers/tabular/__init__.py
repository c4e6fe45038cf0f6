"""Tables that label images, in four steps.

1. ``formats`` and ``arrow`` read a file as tables of text, and ``vectors`` takes any embeddings out of them.
2. ``roles`` says what each column is for.
3. ``matching`` finds the image that each row names.
4. ``assembling`` joins the tables by image, and ``rows`` makes a dataset of their columns.
"""
