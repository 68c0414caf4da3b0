"""Models, the catalog of stored graphs, the scheduler and clients' accounts."""
