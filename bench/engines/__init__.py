"""What runs inside a worker: for each engine, a module with a class for each job that it can do."""
