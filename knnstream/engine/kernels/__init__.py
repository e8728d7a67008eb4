"""The compiled steps that learn, forget and score, and the arrays that they work on."""
