# A user's project, which takes repro from the git repository at URL, or else from an installed package.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES CXX)

if(URL)
  include(FetchContent)
  FetchContent_Declare(repro GIT_REPOSITORY ${URL} GIT_TAG ${TAG})
  FetchContent_MakeAvailable(repro)
else()
  find_package(repro REQUIRED)
endif()

add_executable(user main.cpp)
target_link_libraries(user PRIVATE repro::repro)
