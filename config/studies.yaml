# snakemake studies. docs/method.md gives the reasons, and docs/configuration.md the keys.

# Every table that is judged is also run with these, as the study <table>_recheck.
recheck_seeds: [9000, 9001, 9002, 9003, 9004]

models:
  ceiling:
    label: No bottleneck
    settings: {latent_power: 2, regulariser: none}

datasets:
  known_tail:
    label: Pareto rows of tail index 2
    kind: table
    files:
      table: {name: rows.csv, generator: pareto_table, size: 75000, seed: 0}

studies:
  # 1. An equal search, with the default's steps and batch size. The AE has no weight to choose.
  epinions_tuned:
    question: Which model is best on Epinions once each is tuned?
    datasets: [epinions]
    verdicts: true
    choose: {among: epinions_search, lowest: swd_tail, most_rate: 1.5}
    rows:
      - models: &regularised [pareto, lvae, t3vae, vae]
      - {models: [ae], control: true} # it has no bottleneck, and no finite rate
    finding: {rule: spread, metrics: [swd_tail, rate]}
  wikitext_tuned:
    question: Which model is best on WikiText-2 once each is tuned?
    datasets: [wikitext]
    models: &five [pareto, lvae, t3vae, vae, ae]
    settings: &tuned_text
      {network: linear, hidden: [96], latent: 96, learning_rate: 0.0025, decay_power: 2.5}
    verdicts: true
    choose: {among: wikitext_search, highest: r_precision}
    finding: {rule: spread, metrics: [tail_jaccard, r2]}
  denoising_tuned:
    question: Which model denoises best once each is tuned?
    datasets: [mnist, omniglot]
    verdicts: true
    choose: {among: denoising_search, highest: psnr}
    rows:
      - models: *five
      - models: [ceiling]
        settings: {network: unsqueezed, hidden: [16, 32, 32], latent: 16}
        control: true
    finding: {rule: spread, metrics: [psnr]}

  # 2. Error against rate.
  study_rate:
    question: Is ParetoVAE best in the tail when all codes carry the same information?
    datasets: [epinions]
    rows:
      - models: *regularised
        vary: {latent: [1, 2], weight: &graph_weights [1, 0.3, 0.1, 0.03, 0.01]}
      - {models: [ae], vary: {latent: [1, 2]}, control: true}
    columns: [swd_tail, swd, rate]
    finding: {rule: equal_rate, metrics: [swd_tail], rate: 1.0}
    figure: rate

  # These reuse the trained trials of study 1, and score them on test data.
  study_rate_images:
    question: Does ParetoVAE denoise best when all latents cost the same rate?
    datasets: [mnist]
    settings: {output: posterior, seeds: [0]} # the rate is that of a sampled latent
    rows: &wide_trials [{models: *regularised, vary: {weight: [1, 0.1, 0.01, 0.001, 0.0001]}}]
    columns: [psnr, rate_bound]
    finding: {rule: equal_rate, metrics: [psnr], rate: 500}
    figure: curves
  study_rate_text:
    question: Does ParetoVAE reconstruct text best when all latents cost the same rate?
    datasets: [wikitext]
    settings: {<<: *tuned_text, seeds: [0]}
    rows: *wide_trials
    columns: [r2, tail_jaccard, rate_bound]
    finding: {rule: equal_rate, metrics: [r2, tail_jaccard], rate: 100}
    figure: curves

  # 3. What causes the gain. Each rung differs from the next in one thing. The ELBO has the γ-loss's
  # b at the weight b·p/r = 1/(r·e·c_r^r): 1/2e with the ℓ1 error, and 1/2πe with the ℓ2 error.
  study_causes_images:
    question: What gives ParetoVAE its gain over the ELBO on images?
    datasets: [mnist]
    rows:
      - {models: [pareto], settings: &l1 {data_power: 1, weight: 1}, note: ℓ1, isolates: the paper's bound}
      - models: [pareto_exact]
        settings: *l1
        more_seeds: &more [5, 6, 7, 8, 9]
        note: ℓ1
        isolates: the γ-divergence
      - models: [lvae]
        settings: &matched_l1 {data_power: 1, weight: 0.184}
        more_seeds: *more
        note: ℓ1, matched weight
        isolates: the smaller weight
      - {models: [lvae], settings: *l1, note: ℓ1, isolates: the ℓ1 error and its greater size beside the KL}
      - models: [lvae]
        settings: {data_power: 2, weight: 0.5}
        note: ℓ2, half the weight
        isolates: the ℓ2 ELBO's doubled weight
      - {models: [lvae, pareto], settings: &l2 {data_power: 2, weight: 1}, note: ℓ2}
      - {models: [lvae], settings: {data_power: 2, weight: 0.0585}, note: 'ℓ2, matched weight'}
      - {models: [ae], settings: {data_power: 1}, note: ℓ1}
      - {models: [ae], settings: {data_power: 2}, note: ℓ2}
    finding: {rule: ladder, metrics: [psnr]}
    figure: dots
  study_norm:
    question: What does the ℓ1 error give by itself, with no regulariser to outweigh?
    datasets: [mnist]
    rows:
      - {models: [ae], settings: {data_power: 1}, note: ℓ1, isolates: the error's norm}
      - {models: [ae], settings: {data_power: 2}, note: ℓ2}
    finding: {rule: ladder, metrics: [psnr]}
  study_sparsity:
    question: Does ParetoVAE lose the least when only its k largest latents are kept?
    datasets: [mnist]
    rows:
      - {models: [pareto, t3vae], vary: &top_latents {top_latents: [8, 32, 128, 512]}}
      - {models: [vae], settings: *matched_l1, vary: *top_latents, note: 'ℓ1, matched weight'}
    columns: [psnr]
    finding: {rule: sweep, metrics: [psnr]}
    figure: curves
  study_causes_text:
    question: What gives ParetoVAE its gain over the ELBO on text?
    datasets: [wikitext]
    rows:
      - {models: [pareto], settings: {weight: 1}, isolates: the paper's bound}
      - {models: [pareto_exact], settings: {weight: 1}, more_seeds: *more, isolates: the γ-divergence}
      - models: [lvae]
        settings: {weight: 0.0585}
        more_seeds: *more
        note: matched weight
        isolates: the smaller weight
      - {models: [lvae, ae], settings: {weight: 1}}
    columns: [tail_jaccard, head_jaccard, r2, r_precision]
    finding: {rule: ladder, metrics: [tail_jaccard, r2]}
    figure: dots
  study_no_ramp:
    question: Which models collapse on Omniglot when the regulariser is on from the start?
    datasets: [omniglot]
    rows:
      # With these seeds, `robustness` has the same runs.
      - {models: *regularised, settings: {ramp: [0, 0], seeds: [0, 1, 2]}, note: no ramp}
      - {models: *five, settings: {ramp: [0.25, 0.5]}, note: with the ramp}
    finding: {rule: working, metrics: [psnr]}

  # 4. The noise.
  study_noise:
    question: Does ParetoVAE's standing depend on the noise, or on having clean targets?
    datasets:
      - name: mnist
        note: 50% salt and pepper, clean targets
        prepare: {noise_kind: salt_and_pepper, noise: 0.5, targets: clean}
      - name: mnist
        note: 50% salt and pepper, noisy targets
        prepare: {noise_kind: salt_and_pepper, noise: 0.5, targets: noisy}
      - name: mnist
        note: 20% salt and pepper, clean targets
        prepare: {noise_kind: salt_and_pepper, noise: 0.2, targets: clean}
      - name: mnist
        note: 20% salt and pepper, noisy targets
        prepare: {noise_kind: salt_and_pepper, noise: 0.2, targets: noisy}
      - name: mnist
        note: Gaussian noise, clean targets
        prepare: {noise_kind: gaussian, noise: 0.3, targets: clean}
      - name: mnist
        note: Gaussian noise, noisy targets
        prepare: {noise_kind: gaussian, noise: 0.3, targets: noisy}
    settings: {steps: 1000}
    columns: [psnr]
    rows:
      - models: [pareto, t3vae, vae]
      - {models: [lvae], settings: *matched_l1, note: 'ℓ1, matched weight'} # is it the ℓ1 error?
    finding: {rule: lead, metrics: [psnr]}
    figure: dots

  # 5. ν, which must be above 1 for ParetoVAE and above 2 for t³VAE.
  study_nu:
    question: What does ν do?
    datasets: [epinions]
    rows:
      - {models: [pareto], vary: {nu: [1.1, 1.5, 2.1, 3.1, 10, 30, 100]}}
      - {models: [t3vae], vary: {nu: [2.1, 3.1, 10, 30, 100]}}
      - {models: [lvae, vae]}
    columns: [swd_tail, swd, rate]
    finding: {rule: ends, metrics: [swd_tail, rate]}
    figure: nu
  study_nu_lead:
    question: At which ν is ParetoVAE the best of the VAEs in the tail?
    datasets: [epinions]
    rows:
      - {models: [pareto, t3vae], vary: {nu: [2.1, 3.1, 10, 30, 100]}}
      - {models: [lvae, vae]}
    columns: [swd_tail, swd, rate]
    finding: {rule: sweep, metrics: [swd_tail]}

  # 6. Generation.
  study_samples_epinions: &samples
    question: Do new samples have the tail of Epinions?
    datasets: [epinions]
    rows:
      - {models: *regularised, settings: {output: prior}, note: prior}
      - {models: [pareto, t3vae], settings: {output: alternative}, note: alternative prior}
      - {models: *five, settings: {output: mixture, sigma: 0.1}, note: fitted mixture at σ = 0.1}
    columns: [swd_tail, hill, q99, q999, swd]
    finding: {rule: samples, metrics: [swd_tail, hill]}
    figure: samples
  study_samples_known:
    <<: *samples
    question: Do new samples have a tail whose index is known?
    datasets: [known_tail]

  # The trials of study 1. They are scored on validation data alone.
  epinions_search:
    question: The trials on Epinions
    datasets: [epinions]
    settings: {split: validation, seeds: [0]}
    with_default: true
    rows: [{models: *regularised, vary: {weight: *graph_weights}}]
    columns: [swd_tail, swd, rate]
  wikitext_search:
    question: The trials on WikiText-2
    datasets: [wikitext]
    settings: {<<: *tuned_text, split: validation, seeds: [0]}
    with_default: true
    rows: *wide_trials
    columns: [r_precision, r2]
  denoising_search:
    question: The trials on MNIST
    datasets: [mnist]
    settings: {split: validation, seeds: [0]}
    with_default: true
    rows: *wide_trials
