"""What a language model is asked, how it is reached, and what it replies."""
