"""The formats of labelling tools. Each file finds one format, and says how to change a label in it in place."""
