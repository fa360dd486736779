find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)

clove_layer(hub USES clove_convert CURL::libcurl OpenSSL::Crypto)
target_include_directories(clove_hub PUBLIC ${PROJECT_SOURCE_DIR}/app)
