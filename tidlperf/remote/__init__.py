"""The PC's side of a run on a board: packing `board/`, and carrying it there."""
