# `make docs` generates this from paretovae.replication.config.schema, for editors.
$defs:
  ClusterRule:
    enum: [prepare, train, reconstruct, evaluate]
    type: string
  DatasetConfig:
    additionalProperties: false
    properties:
      claims:
        default: []
        items:
          enum: [best_swd, best_tail_swd, best_head, best_tail, best_denoiser, tail_test, alone_passes,
            alone_works]
          type: string
        title: Claims
        type: array
      evaluate:
        $ref: '#/$defs/EvaluateOptions'
        default: {}
      files:
        additionalProperties: {$ref: '#/$defs/FileConfig'}
        default: {}
        title: Files
        type: object
      kind:
        enum: [graph, table, text, images]
        title: Kind
        type: string
      label:
        anyOf:
        - {type: string}
        - {type: 'null'}
        default: null
        title: Label
      models:
        additionalProperties: {$ref: '#/$defs/RunSettings'}
        default: {}
        title: Models
        type: object
      official_rows:
        anyOf:
        - {exclusiveMinimum: 0, type: integer}
        - {type: 'null'}
        default: null
        title: Official Rows
      path:
        anyOf:
        - {minLength: 1, type: string}
        - {type: 'null'}
        default: null
        title: Path
      prepare:
        $ref: '#/$defs/PrepareOptions'
        default: {}
      resources:
        $ref: '#/$defs/Resources'
        default: {}
      settings:
        $ref: '#/$defs/RunSettings'
        default: {}
    required: [kind]
    title: DatasetConfig
    type: object
  DesignConfig:
    additionalProperties: false
    properties:
      always:
        additionalProperties: {additionalProperties: true, type: object}
        default: {}
        propertyNames: {$ref: '#/$defs/Name'}
        title: Always
        type: object
      choices:
        additionalProperties:
          items: {$ref: '#/$defs/Level'}
          maxItems: 10
          minItems: 2
          type: array
        minProperties: 1
        propertyNames: {$ref: '#/$defs/Name'}
        title: Choices
        type: object
      columns:
        anyOf:
        - {$ref: '#/$defs/Names'}
        - {type: 'null'}
        default: null
      count:
        anyOf:
        - {exclusiveMinimum: 0, type: integer}
        - {type: 'null'}
        default: null
        title: Count
      repeat:
        anyOf:
        - {$ref: '#/$defs/RepeatConfig'}
        - {type: 'null'}
        default: null
      seeds: {$ref: '#/$defs/Seeds'}
    required: [choices, seeds]
    title: DesignConfig
    type: object
  EvaluateOptions:
    additionalProperties: false
    description: Under `evaluate`.
    properties:
      control_seeds: {$ref: '#/$defs/Seeds'}
      median_sides: {$ref: '#/$defs/NonEmpty_Annotated_int__FieldInfo_annotation_NoneType__required_True__metadata__Ge_ge_3___Le_le_11_____AfterValidator__'}
      pca_sizes:
        items: {exclusiveMinimum: 0, type: integer}
        title: Pca Sizes
        type: array
      permutations: {exclusiveMinimum: 0, title: Permutations, type: integer}
      projections: {exclusiveMinimum: 0, title: Projections, type: integer}
      tail_share: {$ref: '#/$defs/Fraction'}
      test_documents: {minimum: 2, title: Test Documents, type: integer}
      words: {exclusiveMinimum: 0, title: Words, type: integer}
    title: EvaluateOptions
    type: object
  FileConfig:
    additionalProperties: false
    description: 'A file is downloaded or generated, never both: generated data cannot replace real data.'
    properties:
      checksum:
        anyOf:
        - {pattern: '^(md5|sha256):[0-9a-f]+$', type: string}
        - {type: 'null'}
        default: null
        title: Checksum
      generator:
        anyOf:
        - enum: [power_law_graph, pareto_table, zipf_corpus, drawn_shapes]
          type: string
        - {type: 'null'}
        default: null
        title: Generator
      name: {pattern: '^[^/{}.][^/{}]*$', title: Name, type: string}
      seed:
        anyOf:
        - {minimum: 0, type: integer}
        - {type: 'null'}
        default: null
        title: Seed
      size:
        anyOf:
        - {exclusiveMinimum: 0, type: integer}
        - {type: 'null'}
        default: null
        title: Size
      url:
        anyOf:
        - {type: string}
        - items: {type: string}
          type: array
        default: []
        title: Url
    required: [name]
    title: FileConfig
    type: object
  FindingConfig:
    additionalProperties: false
    properties:
      metrics: {$ref: '#/$defs/Names'}
      rate:
        anyOf:
        - {$ref: '#/$defs/Positive'}
        - {type: 'null'}
        default: null
      rule:
        enum: [spread, working, lead, ladder, equal_rate, ends, sweep, samples]
        title: Rule
        type: string
    required: [rule, metrics]
    title: FindingConfig
    type: object
  Fraction: {exclusiveMaximum: 0.5, exclusiveMinimum: 0, type: number}
  IllustrationConfig:
    additionalProperties: false
    properties:
      ccdf_nus:
        items: {exclusiveMinimum: 0, type: number}
        maxItems: 4
        minItems: 1
        title: Ccdf Nus
        type: array
      ccdf_points: {exclusiveMinimum: 0, title: Ccdf Points, type: integer}
      locations: {$ref: '#/$defs/Pair_float_'}
      nu: {exclusiveMinimum: 1, title: Nu, type: number}
      scales: {$ref: '#/$defs/Pair_Annotated_float__FieldInfo_annotation_NoneType__required_True__metadata__Gt_gt_0_____'}
      scatter_points: {exclusiveMinimum: 0, title: Scatter Points, type: integer}
      seed: {minimum: 0, title: Seed, type: integer}
    required: [seed, nu, scatter_points, ccdf_nus, ccdf_points, locations, scales]
    title: IllustrationConfig
    type: object
  Integer: {type: integer}
  KindConfig:
    additionalProperties: false
    properties:
      evaluate:
        $ref: '#/$defs/EvaluateOptions'
        default: {}
      models:
        additionalProperties: {$ref: '#/$defs/RunSettings'}
        default: {}
        title: Models
        type: object
      plugin_settings:
        $ref: '#/$defs/RunSettings'
        default: {}
      prepare:
        $ref: '#/$defs/PrepareOptions'
        default: {}
      settings:
        $ref: '#/$defs/RunSettings'
        default: {}
    title: KindConfig
    type: object
  Level:
    additionalProperties: false
    properties:
      batch_norm: {title: Batch Norm, type: boolean}
      batch_size: {$ref: '#/$defs/Integer'}
      columns:
        anyOf:
        - {$ref: '#/$defs/NonEmpty_str_'}
        - {type: 'null'}
      comments:
        anyOf:
        - {type: boolean}
        - {type: 'null'}
        title: Comments
      crop:
        anyOf:
        - {exclusiveMinimum: 0, type: integer}
        - {type: 'null'}
        title: Crop
      data_power: {$ref: '#/$defs/Integer'}
      decay_power: {$ref: '#/$defs/Number'}
      decimal:
        anyOf:
        - enum: [., ',']
          type: string
        - {type: 'null'}
        title: Decimal
      ends:
        anyOf:
        - {$ref: '#/$defs/Pair_str_'}
        - {type: 'null'}
      epochs:
        anyOf:
        - {$ref: '#/$defs/Positive'}
        - {type: 'null'}
      format:
        enum: [idx, omniglot, cifar, svhn, celeba, photos]
        title: Format
        type: string
      header:
        anyOf:
        - {type: boolean}
        - {type: 'null'}
        title: Header
      hidden:
        items: {type: integer}
        title: Hidden
        type: array
      keep:
        enum: [last, best]
        title: Keep
        type: string
      kernel_rate: {$ref: '#/$defs/Number'}
      latent:
        anyOf:
        - {$ref: '#/$defs/Integer'}
        - {type: 'null'}
      latent_power: {$ref: '#/$defs/Integer'}
      latent_units:
        enum: [normalized, plain]
        title: Latent Units
        type: string
      learning_rate: {$ref: '#/$defs/Number'}
      learning_rate_warmup: {$ref: '#/$defs/Number'}
      min_count: {exclusiveMinimum: 0, title: Min Count, type: integer}
      multiline: {title: Multiline, type: boolean}
      name: {title: Name, type: string}
      network: {title: Network, type: string}
      noise: {maximum: 1, minimum: 0, title: Noise, type: number}
      noise_kind:
        enum: [salt_and_pepper, gaussian]
        title: Noise Kind
        type: string
      nu: {$ref: '#/$defs/Number'}
      ramp: {$ref: '#/$defs/Pair_Number_'}
      regulariser: {title: Regulariser, type: string}
      scaling:
        enum: [z_scores, raw, log]
        title: Scaling
        type: string
      seed: {minimum: 0, title: Seed, type: integer}
      seeds: {$ref: '#/$defs/Seeds'}
      separator:
        anyOf:
        - enum: [',', ;, '|', ' ', "\t"]
          type: string
        - {type: 'null'}
        title: Separator
      sheet:
        anyOf:
        - {type: integer}
        - {type: string}
        - {type: 'null'}
        title: Sheet
      sigma: {$ref: '#/$defs/Number'}
      size: {minimum: 16, multipleOf: 8, title: Size, type: integer}
      skip: {minimum: 0, title: Skip, type: integer}
      snapshots: {exclusiveMinimum: 0, title: Snapshots, type: integer}
      steps: {$ref: '#/$defs/Integer'}
      targets:
        enum: [clean, noisy]
        title: Targets
        type: string
      test_share: {$ref: '#/$defs/Fraction'}
      text:
        anyOf:
        - items: {type: string}
          type: array
        - {type: 'null'}
        title: Text
      token: {title: Token, type: string}
      totals:
        anyOf:
        - enum: [keep, drop]
          type: string
        - {type: 'null'}
        title: Totals
      validation_every: {minimum: 2, title: Validation Every, type: integer}
      validation_share: {$ref: '#/$defs/Fraction'}
      weight: {$ref: '#/$defs/Number'}
      weight_decay: {$ref: '#/$defs/Number'}
      zero_readout: {title: Zero Readout, type: boolean}
    title: Level
    type: object
  ModelConfig:
    additionalProperties: false
    properties:
      label: {title: Label, type: string}
      settings: {$ref: '#/$defs/RunSettings'}
    required: [label, settings]
    title: ModelConfig
    type: object
  Name: {pattern: '^[A-Za-z0-9_-]+$', type: string}
  Names: {$ref: '#/$defs/NonEmpty_str_'}
  NonEmpty_Annotated_int__FieldInfo_annotation_NoneType__required_True__metadata__Ge_ge_3___Le_le_11_____AfterValidator__:
    items: {maximum: 11, minimum: 3, type: integer}
    minItems: 1
    type: array
  NonEmpty_Annotated_int__Ge__:
    items: {minimum: 0, type: integer}
    minItems: 1
    type: array
  NonEmpty_Integer_:
    items: {$ref: '#/$defs/Integer'}
    minItems: 1
    type: array
  NonEmpty_Number_:
    items: {$ref: '#/$defs/Number'}
    minItems: 1
    type: array
  NonEmpty_RowGroup_:
    items: {$ref: '#/$defs/RowGroup'}
    minItems: 1
    type: array
  NonEmpty_StudyDataset_:
    items: {$ref: '#/$defs/StudyDataset'}
    minItems: 1
    type: array
  NonEmpty_str_:
    items: {type: string}
    minItems: 1
    type: array
  Number: {type: number}
  Pair_Annotated_float__FieldInfo_annotation_NoneType__required_True__metadata__Gt_gt_0_____:
    items: {exclusiveMinimum: 0, type: number}
    maxItems: 2
    minItems: 2
    type: array
  Pair_Number_:
    items: {$ref: '#/$defs/Number'}
    maxItems: 2
    minItems: 2
    type: array
  Pair_float_:
    items: {type: number}
    maxItems: 2
    minItems: 2
    type: array
  Pair_str_:
    items: {type: string}
    maxItems: 2
    minItems: 2
    type: array
  Positive: {exclusiveMinimum: 0, type: number}
  PrepareOptions:
    additionalProperties: false
    description: Under `prepare`. A kind of data has the options that config/config.yaml lists for it.
    properties:
      columns:
        anyOf:
        - {$ref: '#/$defs/NonEmpty_str_'}
        - {type: 'null'}
      comments:
        anyOf:
        - {type: boolean}
        - {type: 'null'}
        title: Comments
      crop:
        anyOf:
        - {exclusiveMinimum: 0, type: integer}
        - {type: 'null'}
        title: Crop
      decimal:
        anyOf:
        - enum: [., ',']
          type: string
        - {type: 'null'}
        title: Decimal
      ends:
        anyOf:
        - {$ref: '#/$defs/Pair_str_'}
        - {type: 'null'}
      format:
        enum: [idx, omniglot, cifar, svhn, celeba, photos]
        title: Format
        type: string
      header:
        anyOf:
        - {type: boolean}
        - {type: 'null'}
        title: Header
      min_count: {exclusiveMinimum: 0, title: Min Count, type: integer}
      multiline: {title: Multiline, type: boolean}
      noise: {maximum: 1, minimum: 0, title: Noise, type: number}
      noise_kind:
        enum: [salt_and_pepper, gaussian]
        title: Noise Kind
        type: string
      scaling:
        enum: [z_scores, raw, log]
        title: Scaling
        type: string
      seed: {minimum: 0, title: Seed, type: integer}
      separator:
        anyOf:
        - enum: [',', ;, '|', ' ', "\t"]
          type: string
        - {type: 'null'}
        title: Separator
      sheet:
        anyOf:
        - {type: integer}
        - {type: string}
        - {type: 'null'}
        title: Sheet
      size: {minimum: 16, multipleOf: 8, title: Size, type: integer}
      skip: {minimum: 0, title: Skip, type: integer}
      targets:
        enum: [clean, noisy]
        title: Targets
        type: string
      test_share: {$ref: '#/$defs/Fraction'}
      text:
        anyOf:
        - items: {type: string}
          type: array
        - {type: 'null'}
        title: Text
      token: {title: Token, type: string}
      totals:
        anyOf:
        - enum: [keep, drop]
          type: string
        - {type: 'null'}
        title: Totals
      validation_every: {minimum: 2, title: Validation Every, type: integer}
      validation_share: {$ref: '#/$defs/Fraction'}
    title: PrepareOptions
    type: object
  RepeatConfig:
    additionalProperties: false
    properties:
      protocols:
        items: {additionalProperties: true, type: object}
        title: Protocols
        type: array
      seeds: {$ref: '#/$defs/Seeds'}
    required: [seeds, protocols]
    title: RepeatConfig
    type: object
  ResourceRequest:
    additionalProperties: false
    properties:
      mem_mb:
        anyOf:
        - {exclusiveMinimum: 0, type: integer}
        - {type: 'null'}
        default: null
        title: Mem Mb
      runtime:
        anyOf:
        - {exclusiveMinimum: 0, type: integer}
        - {type: 'null'}
        default: null
        title: Runtime
    title: ResourceRequest
    type: object
  Resources:
    additionalProperties: {$ref: '#/$defs/ResourceRequest'}
    propertyNames: {$ref: '#/$defs/ClusterRule'}
    type: object
  RowGroup:
    additionalProperties: false
    properties:
      control: {default: false, title: Control, type: boolean}
      isolates: {default: '', title: Isolates, type: string}
      models:
        anyOf:
        - {$ref: '#/$defs/Names'}
        - {type: 'null'}
        default: null
      more_seeds:
        anyOf:
        - {$ref: '#/$defs/Seeds'}
        - {type: 'null'}
        default: null
      note: {default: '', title: Note, type: string}
      settings:
        $ref: '#/$defs/StudySettings'
        default: {}
      vary:
        $ref: '#/$defs/Sweep'
        default: {}
    title: RowGroup
    type: object
  RunSettings:
    additionalProperties: false
    properties:
      batch_norm: {title: Batch Norm, type: boolean}
      batch_size: {$ref: '#/$defs/Integer'}
      data_power: {$ref: '#/$defs/Integer'}
      decay_power: {$ref: '#/$defs/Number'}
      epochs:
        anyOf:
        - {$ref: '#/$defs/Positive'}
        - {type: 'null'}
      hidden:
        items: {type: integer}
        title: Hidden
        type: array
      keep:
        enum: [last, best]
        title: Keep
        type: string
      kernel_rate: {$ref: '#/$defs/Number'}
      latent:
        anyOf:
        - {$ref: '#/$defs/Integer'}
        - {type: 'null'}
      latent_power: {$ref: '#/$defs/Integer'}
      latent_units:
        enum: [normalized, plain]
        title: Latent Units
        type: string
      learning_rate: {$ref: '#/$defs/Number'}
      learning_rate_warmup: {$ref: '#/$defs/Number'}
      network: {title: Network, type: string}
      nu: {$ref: '#/$defs/Number'}
      ramp: {$ref: '#/$defs/Pair_Number_'}
      regulariser: {title: Regulariser, type: string}
      seeds: {$ref: '#/$defs/Seeds'}
      sigma: {$ref: '#/$defs/Number'}
      snapshots: {exclusiveMinimum: 0, title: Snapshots, type: integer}
      steps: {$ref: '#/$defs/Integer'}
      weight: {$ref: '#/$defs/Number'}
      weight_decay: {$ref: '#/$defs/Number'}
      zero_readout: {title: Zero Readout, type: boolean}
    title: RunSettings
    type: object
  Seeds: {$ref: '#/$defs/NonEmpty_Annotated_int__Ge__'}
  StudyConfig:
    additionalProperties: false
    properties:
      choose:
        anyOf:
        - {$ref: '#/$defs/WeightChoice'}
        - {type: 'null'}
        default: null
      columns:
        anyOf:
        - {$ref: '#/$defs/Names'}
        - {type: 'null'}
        default: null
      datasets: {$ref: '#/$defs/NonEmpty_StudyDataset_'}
      figure:
        anyOf:
        - enum: [dots, rate, nu, samples, curves]
          type: string
        - {type: 'null'}
        default: null
        title: Figure
      finding:
        anyOf:
        - {$ref: '#/$defs/FindingConfig'}
        - {type: 'null'}
        default: null
      models:
        anyOf:
        - {$ref: '#/$defs/Names'}
        - {type: 'null'}
        default: null
      question: {title: Question, type: string}
      rows:
        $ref: '#/$defs/NonEmpty_RowGroup_'
        default:
        - control: false
          isolates: ''
          models: null
          more_seeds: null
          note: ''
          settings: {}
          vary: {}
      settings:
        $ref: '#/$defs/StudySettings'
        default: {}
      verdicts: {default: false, title: Verdicts, type: boolean}
      with_default: {default: false, title: With Default, type: boolean}
    required: [question, datasets]
    title: StudyConfig
    type: object
  StudyDataset:
    additionalProperties: false
    properties:
      name: {title: Name, type: string}
      note: {default: '', title: Note, type: string}
      prepare:
        $ref: '#/$defs/PrepareOptions'
        default: {}
    required: [name]
    title: StudyDataset
    type: object
  StudySettings:
    additionalProperties: false
    properties:
      batch_norm: {title: Batch Norm, type: boolean}
      batch_size: {$ref: '#/$defs/Integer'}
      data_power: {$ref: '#/$defs/Integer'}
      decay_power: {$ref: '#/$defs/Number'}
      epochs:
        anyOf:
        - {$ref: '#/$defs/Positive'}
        - {type: 'null'}
      hidden:
        items: {type: integer}
        title: Hidden
        type: array
      keep:
        enum: [last, best]
        title: Keep
        type: string
      kernel_rate: {$ref: '#/$defs/Number'}
      latent:
        anyOf:
        - {$ref: '#/$defs/Integer'}
        - {type: 'null'}
      latent_power: {$ref: '#/$defs/Integer'}
      latent_units:
        enum: [normalized, plain]
        title: Latent Units
        type: string
      learning_rate: {$ref: '#/$defs/Number'}
      learning_rate_warmup: {$ref: '#/$defs/Number'}
      network: {title: Network, type: string}
      nu: {$ref: '#/$defs/Number'}
      output:
        enum: [reconstruction, posterior, prior, alternative, mixture]
        title: Output
        type: string
      ramp: {$ref: '#/$defs/Pair_Number_'}
      regulariser: {title: Regulariser, type: string}
      seeds: {$ref: '#/$defs/Seeds'}
      sigma: {$ref: '#/$defs/Number'}
      snapshots: {exclusiveMinimum: 0, title: Snapshots, type: integer}
      split:
        enum: [test, validation]
        title: Split
        type: string
      steps: {$ref: '#/$defs/Integer'}
      top_latents: {$ref: '#/$defs/Integer'}
      weight: {$ref: '#/$defs/Number'}
      weight_decay: {$ref: '#/$defs/Number'}
      zero_readout: {title: Zero Readout, type: boolean}
    title: StudySettings
    type: object
  Sweep:
    additionalProperties: false
    properties:
      batch_size: {$ref: '#/$defs/NonEmpty_Integer_'}
      data_power: {$ref: '#/$defs/NonEmpty_Integer_'}
      decay_power: {$ref: '#/$defs/NonEmpty_Number_'}
      kernel_rate: {$ref: '#/$defs/NonEmpty_Number_'}
      latent: {$ref: '#/$defs/NonEmpty_Integer_'}
      latent_power: {$ref: '#/$defs/NonEmpty_Integer_'}
      learning_rate: {$ref: '#/$defs/NonEmpty_Number_'}
      learning_rate_warmup: {$ref: '#/$defs/NonEmpty_Number_'}
      nu: {$ref: '#/$defs/NonEmpty_Number_'}
      sigma: {$ref: '#/$defs/NonEmpty_Number_'}
      steps: {$ref: '#/$defs/NonEmpty_Integer_'}
      top_latents: {$ref: '#/$defs/NonEmpty_Integer_'}
      weight: {$ref: '#/$defs/NonEmpty_Number_'}
      weight_decay: {$ref: '#/$defs/NonEmpty_Number_'}
    title: Sweep
    type: object
  TableConfig:
    additionalProperties: false
    properties:
      datasets: {$ref: '#/$defs/Names'}
      metrics:
        anyOf:
        - {$ref: '#/$defs/Names'}
        - {type: 'null'}
        default: null
      models:
        anyOf:
        - {$ref: '#/$defs/Names'}
        - {type: 'null'}
        default: null
    required: [datasets]
    title: TableConfig
    type: object
  WeightChoice:
    additionalProperties: false
    properties:
      among: {title: Among, type: string}
      highest:
        anyOf:
        - {type: string}
        - {type: 'null'}
        default: null
        title: Highest
      lowest:
        anyOf:
        - {type: string}
        - {type: 'null'}
        default: null
        title: Lowest
      most_rate:
        anyOf:
        - {$ref: '#/$defs/Positive'}
        - {type: 'null'}
        default: null
    required: [among]
    title: WeightChoice
    type: object
additionalProperties: false
description: The config of the workflow. A run setting at the top level overrides every layer.
properties:
  batch_norm: {default: null, title: Batch Norm, type: boolean}
  batch_size: {$ref: '#/$defs/Integer', default: null}
  compare: {$ref: '#/$defs/Names'}
  data_power: {$ref: '#/$defs/Integer', default: null}
  datasets:
    additionalProperties: {$ref: '#/$defs/DatasetConfig'}
    propertyNames: {$ref: '#/$defs/Name'}
    title: Datasets
    type: object
  decay_power: {$ref: '#/$defs/Number', default: null}
  epochs:
    anyOf:
    - {$ref: '#/$defs/Positive'}
    - {type: 'null'}
    default: null
  graph_replay:
    anyOf:
    - {type: boolean}
    - {type: 'null'}
    default: null
    title: Graph Replay
  hidden:
    default: null
    items: {type: integer}
    title: Hidden
    type: array
  illustrations: {$ref: '#/$defs/IllustrationConfig'}
  jobs_per_gpu:
    anyOf:
    - {exclusiveMinimum: 0, type: integer}
    - {type: 'null'}
    default: null
    title: Jobs Per Gpu
  keep:
    default: null
    enum: [last, best]
    title: Keep
    type: string
  keep_models: {default: false, title: Keep Models, type: boolean}
  kernel_rate: {$ref: '#/$defs/Number', default: null}
  kinds:
    additionalProperties: {$ref: '#/$defs/KindConfig'}
    propertyNames:
      enum: [graph, table, text, images]
    title: Kinds
    type: object
  latent:
    anyOf:
    - {$ref: '#/$defs/Integer'}
    - {type: 'null'}
    default: null
  latent_power: {$ref: '#/$defs/Integer', default: null}
  latent_units:
    default: null
    enum: [normalized, plain]
    title: Latent Units
    type: string
  learning_rate: {$ref: '#/$defs/Number', default: null}
  learning_rate_warmup: {$ref: '#/$defs/Number', default: null}
  missing:
    additionalProperties:
      items: {type: string}
      type: array
    default: {}
    title: Missing
    type: object
  models:
    additionalProperties: {$ref: '#/$defs/ModelConfig'}
    propertyNames: {$ref: '#/$defs/Name'}
    title: Models
    type: object
  network: {default: null, title: Network, type: string}
  nu: {$ref: '#/$defs/Number', default: null}
  plugins:
    default: []
    items: {type: string}
    title: Plugins
    type: array
  ramp: {$ref: '#/$defs/Pair_Number_', default: null}
  recheck_seeds:
    default: []
    items: {minimum: 0, type: integer}
    title: Recheck Seeds
    type: array
  recipe: {title: Recipe, type: string}
  regulariser: {default: null, title: Regulariser, type: string}
  resources: {$ref: '#/$defs/Resources'}
  results: {pattern: '^[^{}]*[^{}/]$', title: Results, type: string}
  robustness:
    additionalProperties: {$ref: '#/$defs/DesignConfig'}
    default: {}
    title: Robustness
    type: object
  seeds: {$ref: '#/$defs/Seeds', default: null}
  settings: {$ref: '#/$defs/RunSettings'}
  sigma: {$ref: '#/$defs/Number', default: null}
  skip:
    default: []
    items: {type: string}
    title: Skip
    type: array
  snapshots: {default: null, exclusiveMinimum: 0, title: Snapshots, type: integer}
  steps: {$ref: '#/$defs/Integer', default: null}
  studies:
    additionalProperties: {$ref: '#/$defs/StudyConfig'}
    default: {}
    propertyNames: {$ref: '#/$defs/Name'}
    title: Studies
    type: object
  tables:
    additionalProperties: {$ref: '#/$defs/TableConfig'}
    default: {}
    propertyNames: {$ref: '#/$defs/Name'}
    title: Tables
    type: object
  tensorboard: {default: false, title: Tensorboard, type: boolean}
  use: {$ref: '#/$defs/Names'}
  weight: {$ref: '#/$defs/Number', default: null}
  weight_decay: {$ref: '#/$defs/Number', default: null}
  zero_readout: {default: null, title: Zero Readout, type: boolean}
required: [recipe, results, use, compare, settings, models, kinds, datasets, illustrations, resources]
title: Config
type: object
