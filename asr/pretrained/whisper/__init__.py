"""OpenAI's Whisper (Radford et al., 2022), trained on 680,000 hours of speech. Its weights are never changed here."""
