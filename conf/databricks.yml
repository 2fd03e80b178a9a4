# From this folder: databricks bundle deploy --var node_type=TYPE. docs/cluster.md describes the jobs.
bundle:
  name: tripspan

variables:
  node_type:
    description: A machine type of your cloud, such as m6i.xlarge or Standard_D4ds_v5.
  source:
    description: The trips to train on. TLC months, files on a volume, or table:NAME.
    default: green:2024-01..2024-06
  folder:
    description: The run folder, on a volume that exists.
    default: /Volumes/main/default/tripspan/taxi
  schema:
    description: Holds planned_trips and recent_trips, and receives trip_predictions and trip_bounds.
    default: main.default

artifacts:
  tripspan:
    type: whl
    path: ..
    build: pip wheel --no-deps --wheel-dir dist .

sync:
  paths:
    - ../notebooks

resources:
  jobs:
    train:
      name: tripspan train
      max_concurrent_runs: 1
      job_clusters: &clusters
        - job_cluster_key: main
          new_cluster:
            spark_version: 16.4.x-scala2.12
            node_type_id: ${var.node_type}
            num_workers: 2
            # Dedicated compute: the Python workers read and write the volume, and need their memory.
            data_security_mode: SINGLE_USER
      tasks:
        - task_key: run
          job_cluster_key: main
          # The wheel alone. Its `spark` extra would replace the runtime's own pyspark.
          libraries: &libraries
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: tripspan
            entry_point: tripspan
            parameters:
              - run
              - ${var.source}
              - --out
              - ${var.folder}
              - --set
              - predictions_table=${var.schema}.trip_predictions

    score_and_recalibrate:
      name: tripspan score and recalibrate
      max_concurrent_runs: 1
      schedule:
        quartz_cron_expression: 0 0 4 * * ?
        timezone_id: America/New_York
      job_clusters: *clusters
      tasks:
        - task_key: score
          job_cluster_key: main
          libraries: *libraries
          notebook_task:
            notebook_path: ../notebooks/score_trips.py
            base_parameters:
              folder: ${var.folder}
              planned_table: ${var.schema}.planned_trips
              recent_table: ${var.schema}.recent_trips
              bounds_table: ${var.schema}.trip_bounds
        - task_key: recalibrate
          depends_on:
            - task_key: score
          job_cluster_key: main
          libraries: *libraries
          python_wheel_task:
            package_name: tripspan
            entry_point: tripspan
            parameters:
              - recalibrate
              - ${var.folder}
              - table:${var.schema}.recent_trips

targets:
  # Development mode deploys the schedule paused.
  dev:
    mode: development
    default: true
  prod:
    mode: production
    workspace:
      root_path: /Workspace/Users/${workspace.current_user.userName}/.bundle/${bundle.name}/${bundle.target}
