"""What every layer runs on: threads, processes, the compiler, progress, and safe writing."""
