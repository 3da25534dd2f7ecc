# A folder of ICD files for the loader, with PoCL and Oclgrind.
configure_file(input: opencl_icd, output: 'pocl.icd', command: ['cat', '@INPUT@'], capture: true)
configure_file(output: 'oclgrind.icd', command: ['echo', oclgrind_icd_library], capture: true)
both_drivers_dir = meson.current_build_dir()
