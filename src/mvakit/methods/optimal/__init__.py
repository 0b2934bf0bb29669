"""The optimal observable: the one score whose fit measures the signal strength best."""
