"""Feature extraction: samples to MFCCs, with CMVN, VAD and pitch. Start at `frontend.py`, which joins the steps."""
