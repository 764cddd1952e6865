"""The compiler's artifacts and configs to layers, edges and partitions."""
