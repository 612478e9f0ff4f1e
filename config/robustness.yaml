# snakemake robustness. docs/method.md gives the reasons, and docs/configuration.md the keys.
# The first level of each choice is the default protocol's.

robustness:
  epinions:
    seeds: [0, 1, 2, 3, 4]
    count: 128
    columns: [swd, swd_tail, p_tail]
    choices:
      scaling: [z_scores, raw, log]
      sigma: [0.4, 0.1, 1.0]
      nu: [3.1, 2.5, 10, 30]
      latent: [2, 1]
      schedule:
        - {name: decaying, decay_power: 1, keep: last}
        - {name: constant, decay_power: 0, keep: last}
        - {name: constant and best, decay_power: 0, keep: best}
      ramp: &ramp
        - {name: 'yes', ramp: [0.25, 0.5]}
        - {name: 'no', ramp: [0, 0]}
      batch_norm: [false, true]
      weight_decay: [0, 0.0001]
      learning_rate: [0.005, 0.001]
    always: # t³VAE's code at its nearest levels, with each of its two σ
      lab: &lab
        scaling: raw
        sigma: 1.0
        nu: 30
        latent: 1
        schedule: constant and best
        ramp: 'no'
        weight_decay: 0.0001
        learning_rate: 0.001
      lab_narrow: {<<: *lab, sigma: 0.1}
    repeat: # the three that are closest to the paper's baselines, and the closest to its ranking
      seeds: &new [9000, 9001, 9002, 9003, 9004, 9005, 9006, 9007, 9008, 9009]
      protocols:
        - sigma: 0.1
          latent: 1
          schedule: constant and best
          ramp: 'no'
          batch_norm: true
          weight_decay: 0.0001
        - {sigma: 0.1, nu: 2.5, latent: 1, schedule: constant, batch_norm: true, learning_rate: 0.001}
        - {sigma: 0.1, nu: 30, latent: 1, ramp: 'no', batch_norm: true, learning_rate: 0.001}
        - {scaling: raw, sigma: 0.1, nu: 2.5, schedule: constant and best, batch_norm: true}

  wikitext:
    seeds: [0, 1, 2]
    columns: [head_overlap, head_jaccard, tail_overlap, tail_jaccard, tail_p, tail_p_totals, r2]
    choices:
      schedule:
        - {name: decaying, decay_power: 3}
        - {name: constant, decay_power: 0}
      zero_readout: [true, false]
      sigma: [1.0, 0.1]
      ramp: *ramp
    always:
      lab: {schedule: constant, zero_readout: false, ramp: 'no'}
    repeat: # as on Epinions
      seeds: *new
      protocols:
        - {schedule: constant, ramp: 'no'}
        - {schedule: constant}
        - {schedule: constant, zero_readout: false, sigma: 0.1, ramp: 'no'}
        - {schedule: constant, sigma: 0.1, ramp: 'no'}

  omniglot:
    seeds: [0, 1, 2]
    columns: [psnr, ssim]
    choices:
      network:
        - {name: ours}
        - name: lab # a sixteenth of its widths, and far fewer steps at ten times its rate
          network: flat
          hidden: [8, 16, 32, 64, 128]
          latent: 64
          steps: 1200
          batch_size: 16
          learning_rate: 0.001
          kernel_rate: 0
          decay_power: 0
      sigma: [1.0, 0.1]
      ramp: *ramp
    always:
      lab: {network: lab, ramp: 'no'}
    repeat: # the three that are closest to the paper's baselines. None comes near its ranking
      seeds: *new
      protocols:
        - {network: lab, sigma: 0.1}
        - {network: lab, sigma: 0.1, ramp: 'no'}
        - {network: lab}
