"""The experiments of the two papers. Each is a task that draws a figure."""
