# The caption of each notebook's figures in the report.
convergence: >-
  The tail SWD on validation data during training. Before the shaded warm-up the regulariser is off, and
  all models are plain autoencoders.
denoising: >-
  Evenly spaced test images: clean, with noise, and as each model restores them.
gamma_flat: >-
  The γ-geodesic between symPareto distributions of two locations leaves the family (a, b). Moved to one
  location, it stays within it (c). The height in (a) is the total variation distance to the
  symPareto distribution of the same mean and spread.
hexbin: >-
  The in- and out-degrees of the test nodes, and each model's reconstruction of them, on one colour
  scale.
leads: >-
  ParetoVAE's lead over the baseline that decides each claim to be best, with its 95% interval over
  the seeds. To the right of zero it is ahead. An interval to the left can still leave a claim
  undecided, since a verdict allows for there being several baselines. The band is the margin inside
  which a lead does not matter; that of the SWD depends on the baseline, and is not drawn.
losses: >-
  The two terms of each model's loss, as means over the seeds; the band is their range in training.
  The objectives differ in scale, so each model has its own axes. A training value is the mean over
  the steps since the previous point. The validation regulariser is drawn from the end of the warm-up.
robustness: >-
  The verdicts of the protocols that have each level of a choice, against all baselines and against
  the VAEs alone. A choice's first level is the default. On text, a claim can hold for a model that
  reconstructs next to nothing; the table of fractions counts those protocols.
survival: >-
  The tail of each column on log axes: the test rows as points, and each model's reconstruction as a
  line.
sympareto_ccdf: >-
  The tail of symPareto is a power law of index ν, and tends to the Laplace distribution's as ν grows. Lines
  are closed forms, and points are samples.
sympareto_scatter: >-
  Samples of symPareto, Student's t and the Gaussian, on equal axes. The top row shows the outliers;
  the bottom row shows the centre, with the contours that hold 50% and 90% of each sample.
study_dots: >-
  Each row's mean over the seeds, with a bar of one sd.
study_nu: >-
  Each model's scores against ν. The models without a ν are horizontal lines.
study_rate: >-
  Each model's score against the information that its latent carries, over the regulariser's weight.
  For an error, the lower curve is the better model. The AE has no finite rate, and is a horizontal line.
study_samples: >-
  The tail of new samples against held-out rows, on log axes, for each source of latents.
latents: >-
  The posterior's locations on test data, in the active units, each unit divided by its root mean square;
  means over the seeds. A sparse latent has much mass near zero (left), and a heavy tail decays slowly
  (right). The legend counts the active units.
samples: >-
  New images from each model's first seed, none selected. The latents come from the distribution that
  minimizes the regulariser (top), which means nothing for the AE, or from a Gaussian mixture fitted to the
  training latents (bottom).
study_curves: >-
  Each model's score against the rate of its latents, over the regulariser's weight, or against the number
  of latents kept. The rate is an upper bound: the mean KL to a factorized prior fitted to that model.
