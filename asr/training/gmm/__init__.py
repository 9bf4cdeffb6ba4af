"""GMM-HMM training, and the corpus cleanup that needs a GMM-HMM: segmentation and transcript checks."""
