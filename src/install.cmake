# What `cmake --install` copies: the component `program`, and the component `library` for find_package(syncyte).
# No installed file holds the prefix, so it can be moved.
include(CMakePackageConfigHelpers)

# In a wheel, the program goes to the environment's prefix and not beside the Python package.
set(root "")
if(SKBUILD)
  set(root "${SKBUILD_DATA_DIR}/")
endif()

install(TARGETS syncyte DESTINATION "${root}bin" COMPONENT program)
install(PROGRAMS "${PROJECT_BINARY_DIR}/bin/syncyte-launch" DESTINATION "${root}bin" COMPONENT program)
foreach(module IN ITEMS syncyte_torch syncyte_cuda)
  if(TARGET ${module})
    install(TARGETS ${module} DESTINATION "${root}lib" COMPONENT program)
  endif()
endforeach()

if(MPIEXEC_EXECUTABLE)
  install(PROGRAMS "${PROJECT_BINARY_DIR}/bin/syncyte-mpirun" DESTINATION "${root}bin" COMPONENT program)
endif()
if(MPIEXEC_EXECUTABLE AND NOT SKBUILD)
  # The prefix may be the MPI's own, whose launcher must stay.
  install(CODE [[
    set(launcher "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/bin/mpirun")
    if(NOT EXISTS "${launcher}" AND NOT EXISTS "${CMAKE_INSTALL_PREFIX}/bin/mpirun")
      file(CREATE_LINK syncyte-mpirun "${launcher}" SYMBOLIC)
      list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_PREFIX}/bin/mpirun")
    endif()]] COMPONENT program)
endif()

# The program writes its own completions. A login node may not let it start MPI, which must not stop the install.
function(syncyte_install_completion shell path)
  install(CODE "
    set(shell ${shell})
    set(script [==[${root}share/${path}]==])
    set(program [==[$<TARGET_FILE:syncyte>]==])" CODE [[
    cmake_path(ABSOLUTE_PATH script BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
    execute_process(COMMAND "${program}" completion ${shell} OUTPUT_VARIABLE text RESULT_VARIABLE status TIMEOUT 60)
    if(status EQUAL 0)
      file(WRITE "$ENV{DESTDIR}${script}" "${text}")
      list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${script}")
    else()
      message(WARNING "syncyte does not run here, so its completion for ${shell} is not installed.")
    endif()]] COMPONENT program)
endfunction()
syncyte_install_completion(bash bash-completion/completions/syncyte)
syncyte_install_completion(zsh zsh/site-functions/_syncyte)
syncyte_install_completion(fish fish/vendor_completions.d/syncyte.fish)

# Appends to `files` what the linker is given for an item of a link list.
function(syncyte_append_linked_files item)
  string(REGEX REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1" item "${item}")
  if(TARGET "${item}")
    get_target_property(type ${item} TYPE)
    get_target_property(further ${item} INTERFACE_LINK_LIBRARIES)
    if(NOT type STREQUAL INTERFACE_LIBRARY)
      get_target_property(file ${item} LOCATION)
      # The plain name outlasts an update of the library.
      string(REGEX REPLACE "(\\.so)[.0-9]+$" "\\1" plain "${file}")
      if(EXISTS "${plain}")
        set(file "${plain}")
      endif()
      list(APPEND files "${file}")
    endif()
    if(further AND NOT type STREQUAL SHARED_LIBRARY)
      foreach(next IN LISTS further)
        syncyte_append_linked_files("${next}")
      endforeach()
    endif()
  elseif(item MATCHES "/lib(dl|m|pthread|rt)\\.(a|so)$")
    # These are the compiler's, which the user's may not be.
    list(APPEND files ${CMAKE_MATCH_1})
  elseif(NOT item MATCHES "^(\\$<|::@)")
    list(APPEND files "${item}")
  endif()
  set(files "${files}" PARENT_SCOPE)
endfunction()

# The stages are static libraries, which work only with the very MPI and HDF5 that they were compiled for. So the
# package names the files of their private dependencies, and the user's project need not find them again.
function(syncyte_export_stage stage)
  get_target_property(items ${stage} INTERFACE_LINK_LIBRARIES)
  set(links)
  foreach(item IN LISTS items)
    string(REGEX REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1" name "${item}")
    if(name STREQUAL item OR name IN_LIST stages)
      list(APPEND links "${item}")
      continue()
    endif()
    set(files)
    syncyte_append_linked_files("${name}")
    list(TRANSFORM files REPLACE "^(.+)$" "$<INSTALL_INTERFACE:\\1>")
    list(APPEND links "$<BUILD_INTERFACE:${item}>" ${files})
  endforeach()
  string(REPLACE syncyte_ "" name ${stage})
  set_target_properties(${stage} PROPERTIES INTERFACE_LINK_LIBRARIES "${links}" EXPORT_NAME detail_${name})
endfunction()

get_property(stages DIRECTORY PROPERTY syncyte_stages)
list(REMOVE_ITEM stages syncyte_cli)
foreach(stage IN LISTS stages)
  syncyte_export_stage(${stage})
endforeach()

add_library(syncyte_library INTERFACE)
set_target_properties(syncyte_library PROPERTIES EXPORT_NAME syncyte)
target_link_libraries(syncyte_library INTERFACE syncyte_commands)
target_compile_features(syncyte_library INTERFACE cxx_std_20)
# The torch and cuda engines are modules, which a user's program finds on its run path.
target_link_options(syncyte_library INTERFACE "$<INSTALL_INTERFACE:LINKER:-rpath,$<INSTALL_PREFIX>/lib>")

set(package lib/cmake/syncyte)
install(TARGETS syncyte_library ${stages} EXPORT syncyte-targets
  ARCHIVE DESTINATION lib COMPONENT library INCLUDES DESTINATION include)
install(SCRIPT install_headers.cmake COMPONENT library)
install(EXPORT syncyte-targets NAMESPACE syncyte:: DESTINATION ${package} COMPONENT library)
configure_file(syncyte-config.cmake.in syncyte-config.cmake @ONLY)
write_basic_package_version_file(syncyte-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/syncyte-config.cmake" "${CMAKE_CURRENT_BINARY_DIR}/syncyte-config-version.cmake"
  DESTINATION ${package} COMPONENT library)
