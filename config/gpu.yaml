# The paper's scale: snakemake all --configfile config/gpu.yaml
# docs/usage.md lists the differences from t³VAE's code. The recipe has never been run to its end,
# so its run times are estimates.

recipe: gpu
jobs_per_gpu: 1 # five seeds of the image network fill a GPU

kinds:
  graph:
    settings: {hidden: [128, 128], steps: 10000}
  text:
    settings: {hidden: [256], steps: 3000}
  images: # t³VAE's network and schedule, from the same lab
    settings:
      <<: &lab_network {network: t3vae, latent: 64}
      hidden: [128, 256, 512, 1024, 2048]
      latent_units: plain
      epochs: 50
      batch_size: 128
      learning_rate: 0.0001
      kernel_rate: 0
      decay_power: 0
      learning_rate_warmup: 0
      ramp: [0, 0]

datasets: # these have a network of their own in the default recipe
  svhn: {settings: *lab_network}
  cifar10: {settings: *lab_network}
  flowers: {settings: *lab_network}
  celeba:
    settings: *lab_network
    resources:
      train: {mem_mb: 20000, runtime: 720}

# A study's settings override the recipe, so those that state a size have to grow with it.
studies:
  wikitext_tuned: &tuned_text {settings: {hidden: [384]}}
  wikitext_search: *tuned_text
  study_rate_text: *tuned_text
  denoising_tuned: # it asks for the best denoiser, so it keeps a latent map and its schedule
    settings:
      <<: &latent_map_recipe
        hidden: [64, 96, 128]
        latent: 8
        latent_units: normalized
        steps: 30000
        batch_size: 64
        learning_rate: 0.001
        kernel_rate: 0.01
        decay_power: 1
        learning_rate_warmup: 0.02
      network: flagged
      ramp: &ramp [0.25, 0.5]
    rows:
      - models: [pareto, lvae, t3vae, vae, ae]
      - models: [ceiling]
        settings: {network: unsqueezed, hidden: [64, 128, 128], latent: 16}
        control: true
  study_rate_images: &image_trials
    settings: {<<: *latent_map_recipe, network: flagged, ramp: *ramp}
  denoising_search: *image_trials
  study_noise:
    settings: {epochs: 50}

robustness:
  omniglot: # the first level of each choice is this recipe's
    choices:
      network:
        - {name: lab}
        - {name: ours, network: polynomial, <<: *latent_map_recipe}
      ramp:
        - {name: 'no', ramp: [0, 0]}
        - {name: 'yes', ramp: *ramp}
    repeat: # the default recipe's were chosen from its own results
      protocols: [{network: lab}]

resources:
  train: {mem_mb: 16000, runtime: 240}
  reconstruct: {mem_mb: 3000, runtime: 120}
