# libdecrest_jni, which contains the runtime library. Gradle builds it with Android's NDK. On Linux
# it is built with the tests, if there is a JDK.
if(NOT ANDROID)
  if(NOT DECREST_TESTS OR DECREST_SANITIZE OR CMAKE_CROSSCOMPILING OR NOT is_linux)
    return()
  endif()
  # Installing a JDK changes this list, and the next build then runs CMake again.
  file(GLOB installed_jdks CONFIGURE_DEPENDS /usr/lib/jvm/*/include/jni.h)
  find_program(JAVAC javac)
  if(NOT JAVAC)
    return()
  endif()
  # FindJNI would also require AWT, which a headless JDK lacks.
  file(REAL_PATH ${JAVAC} javac_path)
  get_filename_component(jdk ${javac_path}/../.. ABSOLUTE)
  find_path(JNI_INCLUDE jni.h HINTS ${jdk}/include ENV JAVA_HOME PATH_SUFFIXES include)
  if(NOT JNI_INCLUDE)
    return()
  endif()
  include_directories(SYSTEM ${JNI_INCLUDE} ${JNI_INCLUDE}/linux)

  add_library(ort_spy SHARED src/test/c/ort_spy.c)
  target_include_directories(ort_spy SYSTEM PRIVATE ${ORT_INCLUDE})
  target_link_libraries(ort_spy PRIVATE ${system_link_libraries})
  set_target_properties(ort_spy PROPERTIES OUTPUT_NAME onnxruntime)
endif()

file(GLOB sources CONFIGURE_DEPENDS src/main/c/*.c)
add_library(decrest_jni SHARED ${sources})
target_link_libraries(decrest_jni PRIVATE decrest)
# Google Play requires 16 KB pages. Only JNI_OnLoad is exported.
target_link_options(decrest_jni PRIVATE LINKER:-z,max-page-size=16384 LINKER:--exclude-libs,ALL
                    LINKER:-z,nodelete)
