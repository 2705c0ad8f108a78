"""What is checked of the sequences, labels and subjects that a caller passes."""
