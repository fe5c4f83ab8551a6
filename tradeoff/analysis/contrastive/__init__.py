"""What a contrastive sweep found."""
