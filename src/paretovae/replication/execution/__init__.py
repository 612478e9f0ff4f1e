"""How a job is executed: its process, its GPU, its environment, and when it runs again."""
