# The protocol. docs/method.md gives the reasons, and docs/configuration.md the keys.

recipe: laptop # the name that every table carries
results: results

use: [epinions, wikitext, mnist, svhn, cifar10, omniglot, celeba, flowers] # what `all` covers
skip: [] # or on the command line: --config skip=svhn,celeba
compare: [pareto, lvae, t3vae, vae, ae]

# The default protocol: no model gets a setting that another lacks.
settings:
  nu: 3.1
  sigma: 1.0
  weight: 1.0
  data_power: 2
  ramp: [0.25, 0.5]
  seeds: [0, 1, 2, 3, 4]

models:
  pareto:
    label: ParetoVAE
    settings: {latent_power: 1, regulariser: bound}
  pareto_exact:
    label: ParetoVAE, exact
    settings: {latent_power: 1, regulariser: exact}
  lvae:
    label: LVAE
    settings: {latent_power: 1, regulariser: kl}
  t3vae:
    label: t³VAE
    settings: {latent_power: 2, regulariser: bound}
  vae:
    label: VAE
    settings: {latent_power: 2, regulariser: kl}
  ae:
    label: AE
    settings: {latent_power: 2, regulariser: none}

kinds:
  graph:
    prepare:
      seed: 0
      test_share: 0.2
      validation_share: 0.1
      scaling: z_scores
      header: null # the rest only for a file that is ambiguous: see docs/files.md
      separator: null
      sheet: null
      skip: 0
      ends: null
      comments: null
    settings:
      hidden: [64, 64]
      latent: 2
      sigma: 0.4
      steps: 1500
      batch_size: 512
      learning_rate: 0.005
      snapshots: 20
    evaluate:
      tail_share: 0.1
      projections: 256
      permutations: 999
      control_seeds: [0, 1, 2, 3, 4]
  table: # for your own data; the paper has none
    prepare:
      seed: 0
      test_share: 0.2
      validation_share: 0.1
      scaling: z_scores
      columns: null # all that hold numbers
      header: null # the rest only for a file that is ambiguous: see docs/files.md
      separator: null
      decimal: null
      sheet: null
      skip: 0
      totals: null
      text: null
      multiline: false
    settings:
      hidden: [64, 64]
      latent: null # as many as there are columns, up to 32
      sigma: 0.4
      steps: 1500
      batch_size: 512
      learning_rate: 0.005
      snapshots: 20
    evaluate:
      tail_share: 0.1
      projections: 256
      permutations: 999
      control_seeds: [0, 1, 2, 3, 4]
  text:
    prepare: {token: '[\p{L}\p{N}][\p{L}\p{M}\p{N}\p{Join_Control}]*', min_count: 5, seed: 0}
    settings:
      hidden: [64]
      latent: 64
      steps: 500
      batch_size: 2048
      learning_rate: 0.002
      decay_power: 3
    evaluate:
      words: 2241 # in the head, and in the tail
      pca_sizes: [64, 96] # controls: the latent sizes of these models, and of the tuned ones
      test_documents: 1000 # on each side of a two-sample test
      permutations: 999
      control_seeds: [0, 1, 2, 3, 4]
  images:
    prepare:
      format: idx
      size: 64
      crop: null
      noise: 0.5
      noise_kind: salt_and_pepper
      targets: clean
      validation_every: 20
      seed: 0
    settings:
      network: polynomial
      hidden: [16, 24, 32]
      latent: 8
      steps: 2000
      batch_size: 8
      learning_rate: 0.015
      kernel_rate: 0.015
    plugin_settings: {latent: 128, learning_rate: 0.001} # `latent` counts values, not channels
    models: # the symPareto decoder
      pareto: {data_power: 1}
      pareto_exact: {data_power: 1}
    evaluate: {median_sides: [3, 5, 7], control_seeds: [0]}

# Each data set also has a table of its own.
tables:
  denoising:
    datasets: [mnist, svhn, cifar10, omniglot, celeba, flowers]

illustrations:
  seed: 0
  nu: 3.1
  scatter_points: 3000
  ccdf_nus: [1.5, 3.1, 10]
  ccdf_points: 1000000
  locations: [-3, 4]
  scales: [0.5, 1.5]

# What a first attempt asks of a cluster; runtime is in minutes. A data set can override these.
resources:
  prepare: {mem_mb: 1000, runtime: 10}
  train: {mem_mb: 4000, runtime: 20}
  reconstruct: {mem_mb: 1000, runtime: 5}
  evaluate: {mem_mb: 1000, runtime: 5}

datasets:
  epinions:
    label: Epinions
    claims: [best_swd, best_tail_swd, tail_test]
    kind: graph
    files:
      edges:
        name: soc-Epinions1.txt.gz
        url: https://snap.stanford.edu/data/soc-Epinions1.txt.gz
        checksum: sha256:69a2dab71fa5e3a0715487599fc16ca17ddc847379325a6c765bbad6e3e36938
  wikitext:
    label: WikiText-2
    claims: [best_head, best_tail, alone_passes]
    kind: text
    prepare: {token: '[a-z0-9]+'}
    files:
      train:
        name: train.txt
        url: https://raw.githubusercontent.com/pytorch/examples/77f55b912142e11fcfdf5b530231fb9c52f181e8/word_language_model/data/wikitext-2/train.txt
        checksum: sha256:9e9fa1ad55b1c2c95b08e37dd8e653f638fac2c6de904b79e813611eefbc985f
      validation:
        name: valid.txt
        url: https://raw.githubusercontent.com/pytorch/examples/77f55b912142e11fcfdf5b530231fb9c52f181e8/word_language_model/data/wikitext-2/valid.txt
        checksum: sha256:f0737ed31fc1329026e95cb8b98e19c2a182c39c240ab909dc31abf2f8af58e8
      test:
        name: test.txt
        url: https://raw.githubusercontent.com/pytorch/examples/77f55b912142e11fcfdf5b530231fb9c52f181e8/word_language_model/data/wikitext-2/test.txt
        checksum: sha256:d790b833ef8cf03a90db7bf1271b7520b83c45ce07ba3c1a9699df81e239eca0
  mnist:
    label: MNIST
    claims: [best_denoiser]
    kind: images
    official_rows: 60000
    prepare: {format: idx}
    files:
      train:
        name: train-images-idx3-ubyte.gz
        url: https://ossci-datasets.s3.amazonaws.com/mnist/train-images-idx3-ubyte.gz
        checksum: md5:f68b3c2dcbeaaa9fbdd348bbdeb94873
      test:
        name: t10k-images-idx3-ubyte.gz
        url: https://ossci-datasets.s3.amazonaws.com/mnist/t10k-images-idx3-ubyte.gz
        checksum: md5:9fb629c4189551a2d022fa330f9573f3
  svhn:
    label: SVHN
    claims: [best_denoiser]
    kind: images
    official_rows: 73257
    prepare: {format: svhn, size: 32}
    settings: &colour {network: weighted, latent: 12}
    files:
      train:
        name: train_32x32.mat
        url: http://ufldl.stanford.edu/housenumbers/train_32x32.mat
        checksum: md5:e26dedcc434d2e4c54c9b2d4a06d8373
      test:
        name: test_32x32.mat
        url: http://ufldl.stanford.edu/housenumbers/test_32x32.mat
        checksum: md5:eb5a983be6a315427106f1b164d9cef3
  cifar10:
    label: CIFAR-10
    claims: [best_denoiser]
    kind: images
    official_rows: 50000
    prepare: {format: cifar, size: 32}
    settings: *colour
    files:
      archive:
        name: cifar-10-binary.tar.gz
        url:
          - https://cave.cs.toronto.edu/kriz/cifar-10-binary.tar.gz
          - https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz
        checksum: md5:c32a1d4ab5d03f1284b67883e8d87530
  omniglot:
    label: Omniglot
    claims: [best_denoiser, alone_works]
    kind: images
    official_rows: 19280
    prepare: {format: omniglot}
    files:
      train:
        name: images_background.zip
        url: https://raw.githubusercontent.com/brendenlake/omniglot/master/python/images_background.zip
        checksum: md5:68d2efa1b9178cc56df9314c21c6e718
      test:
        name: images_evaluation.zip
        url: https://raw.githubusercontent.com/brendenlake/omniglot/master/python/images_evaluation.zip
        checksum: md5:6b91aef0f799c5bb55b94e3f2daec811
  celeba:
    label: CelebA
    claims: [best_denoiser]
    kind: images
    official_rows: 182637 # the official training and validation parts
    prepare: {format: celeba, crop: 148}
    settings: *colour
    resources:
      prepare: {runtime: 30}
      train: {mem_mb: 6000}
      reconstruct: {mem_mb: 2000}
      evaluate: {mem_mb: 4000, runtime: 15}
    files:
      archive:
        name: img_align_celeba.zip
        url: https://drive.google.com/uc?id=0B7EVK8r0v71pZjFTYXZWM3FlRnM
        checksum: md5:00d2c5bc6d35e252742224ab0c1e8fcb
      partition:
        name: list_eval_partition.txt
        url: https://drive.google.com/uc?id=0B7EVK8r0v71pY0NSMzRuSXJEVkk
        checksum: md5:d32c9cbf5e040fd4025c592c306e6668
  flowers: # not in the paper: photographs of CelebA's size that, unlike CelebA's, may be shown
    label: Flowers
    kind: images
    prepare: {format: photos, crop: 148}
    settings: *colour
    files: # they have no URL, so the set is used only where the data directory has them
      archive:
        name: flowers.zip
        checksum: sha256:f605b81f706e2f5f6b84f37bea5b3c73d00b4ae676404ad69400a4d19275bf96
      credits:
        name: ATTRIBUTION.csv
        checksum: sha256:613cba071474faf34cd7dbd48606c51f7f1d0d820ac3a358fcab973580914b0a
