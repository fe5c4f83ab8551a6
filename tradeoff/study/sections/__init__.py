"""The sections of a sweep file on images, as they are read and checked."""
