"""What `prepare` writes: betons, the manifest and the contact sheet."""
