"""Tables that label images, in five steps.

1. ``formats`` and ``arrow`` read a file as tables of text, and ``vectors`` takes any embeddings out of them.
2. ``roles`` says what each column is for.
3. ``matching`` finds the image that each row names.
4. ``choosing`` says which tables to use, and ``unused`` warns of the rest.
5. ``assembling`` joins the tables by image, with any ``name_lists``, and ``rows`` makes a dataset of their columns.
"""
