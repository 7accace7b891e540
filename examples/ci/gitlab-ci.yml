# Copy into .gitlab-ci.yml, and set TRITONPARSE_URL.
kernel-report:
  image: python:3.12
  variables:
    TRITONPARSE_URL: git+https://example.com/tritonparse.git
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  before_script:
    - python -m pip install "tritonparse[trace] @ $TRITONPARSE_URL" pytest
  script:
    # On a runner with a GPU, leave out the last two options.
    - |
      tests=0
      python -m pytest --trace-kernels --trace-kernels-target=cuda:90 --trace-kernels-interpret || tests=$?
    # Where a job's token may not read artifacts, pass an access token as private_token instead.
    - |
      url="$CI_API_V4_URL/projects/$CI_PROJECT_ID/jobs/artifacts/$CI_DEFAULT_BRANCH/download"
      answer=$(curl --silent --show-error --location --output baseline.zip --write-out '%{http_code}' \
        "$url?job=$CI_JOB_NAME&job_token=$CI_JOB_TOKEN")
      case $answer in
        200) set -- --baseline baseline.zip ;;
        404) set --; echo "$CI_DEFAULT_BRANCH has no kernel report, so nothing is compared" ;;
        *) echo "Cannot fetch the report of $CI_DEFAULT_BRANCH: HTTP $answer"; exit 1 ;;
      esac
    # Only a merge request fails on a regression. Once it is merged, it is the new baseline.
    - |
      if [ "$answer" = 200 ] && [ "$CI_PIPELINE_SOURCE" = merge_request_event ]; then
        set -- "$@" --fail-on regression
      fi
      tritonparse report logs -o report --title "$CI_PROJECT_PATH" "$@"
    - exit "$tests"
  artifacts:
    when: always
    expose_as: Kernel report
    paths: [report/]
