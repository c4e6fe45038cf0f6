"""Writing corrected labels into a copy of their source. Whatever is not changed is copied as it is."""
