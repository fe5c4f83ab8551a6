"""From a sweep file's text to typed settings."""
