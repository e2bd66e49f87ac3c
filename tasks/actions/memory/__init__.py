"""Write Memories, and the index that recall searches."""
