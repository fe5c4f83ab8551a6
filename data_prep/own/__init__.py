"""The layouts of a user's own images: folders, arrays and archives."""
