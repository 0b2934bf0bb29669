"""The key `cut`: where to cut on the score, on simulation or in on and off regions."""
