"""Training a model from recordings and transcripts.

`recipe` lists the stages, which pass a `TrainingState` along. `data` prepares the corpus, `gmm` trains the GMM-HMM
system, and `neural` trains networks on its alignments.
"""
