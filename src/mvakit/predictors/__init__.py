"""Private. What a trained method is: immutable records of plain arrays that can score."""
