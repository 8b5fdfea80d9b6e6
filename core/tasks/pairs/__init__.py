"""Files of questions and answers: reading them, and making a corpus of them."""
