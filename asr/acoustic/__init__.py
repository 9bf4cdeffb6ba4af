"""The acoustic model: phones in context, tied HMM states and their scorers, alignment, and speaker adaptation."""
