"""What a run leaves behind: results, pages and annotations."""
